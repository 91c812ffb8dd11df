"""SAEN-BGS: tandem layers for any network, and the autoencoder built from them."""

from neurobgs.saen.bridge import TandemBridge
from neurobgs.saen.layers import Activity, Synapses, TandemLayer
from neurobgs.saen.network import Autoencoder

__all__ = ["Activity", "Autoencoder", "Synapses", "TandemBridge", "TandemLayer"]

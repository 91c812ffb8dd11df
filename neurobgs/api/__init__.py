"""One function per verb, joining the parts."""

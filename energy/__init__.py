"""Activity records to spike rates to energy."""

"""Looking at downloads before they are prepared, and at clips afterwards."""

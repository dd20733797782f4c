"""The report as one HTML file, and a replay as a GIF."""

"""The studio: a local web app for the webcam, for file conversion, and for OBS."""

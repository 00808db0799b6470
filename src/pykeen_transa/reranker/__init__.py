"""The model that turns a triple's features into its score, its fitting, and its calibration."""

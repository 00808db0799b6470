"""Full matrices in tiles of torch operations, for any device and dtype."""

"""What a site keeps for later jobs: how it is verified before use, and when it is freed."""

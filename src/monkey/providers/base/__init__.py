"""What providers share: one base for machines that the core fills, and one for engines that place jobs."""

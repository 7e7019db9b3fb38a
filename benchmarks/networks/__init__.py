"""Published networks, written from their papers for comparison. They need torch."""

"""Changes to what a state folder already holds. Each file is replaced whole, beside live writers."""

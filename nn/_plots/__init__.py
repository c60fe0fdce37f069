"""What `nn.plot` draws."""

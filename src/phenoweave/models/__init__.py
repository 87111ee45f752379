"""The estimators. Each turns a Collection into inputs, and trains a network of `nn` with the one loop."""

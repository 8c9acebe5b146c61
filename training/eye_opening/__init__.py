"""Training and evaluation of the model that invents open eyes."""

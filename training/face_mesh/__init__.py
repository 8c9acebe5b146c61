"""Distillation of Google's face mesh into the fast mesh."""

"""Image analysis and correction on upright RGB arrays. This package opens no photo files and no database."""

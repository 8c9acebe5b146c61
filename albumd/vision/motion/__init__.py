"""Analysis of a motion photo's video: blink detection, and open eyes to transfer to the still."""

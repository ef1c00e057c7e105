"""From drawn shapes to masks, objects and boxes."""

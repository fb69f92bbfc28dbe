"""What every layer needs: errors, settings, safe storage and the terminal."""

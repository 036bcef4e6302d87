"""What every layer needs: errors, text, files, programs and child processes."""

"""Reading and writing single files. Units and colour order are converted here."""

"""What a whole program did with its sessions."""

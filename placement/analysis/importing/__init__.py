"""What a profile and a log from elsewhere say about the session that wrote them."""

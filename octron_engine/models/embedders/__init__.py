"""Networks that turn a picture of one animal into an embedding, by which animals are told apart."""

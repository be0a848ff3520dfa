"""What animals do together: distances, rules, the classifier and their scores."""

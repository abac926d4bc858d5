"""What a table means, decided from some of its cells. `sql` and `rows` carry the decisions out."""

"""One kind of `Table` for each place where data may live, and the choice among them."""

"""Terms of the regression that follow the calendar: holidays, recurring days and the shape of months."""

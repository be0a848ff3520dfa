"""The way into SQL: the views, and bringing the tables behind them up to date."""

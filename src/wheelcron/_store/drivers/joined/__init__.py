"""The store on the application's own connection, and so in the application's transaction."""

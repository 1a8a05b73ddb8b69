"""Getting a call to a healthy replica: slots, retries and the spending cap."""

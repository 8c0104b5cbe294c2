"""From a rule file to `Rules`."""

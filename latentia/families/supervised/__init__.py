"""Networks that give the distribution of target columns from columns, molecules and pictures."""

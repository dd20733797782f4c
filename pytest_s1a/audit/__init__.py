"""The audit: `logs` reads, `survey` finds sites, `learning` fits, `judging` asks the router, `report` words it."""

reads: [pods]

config: {nodes: 10, per: 1h}

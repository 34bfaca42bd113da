plans: [os]
allow: [not-needed]
config: {compare: osImage}

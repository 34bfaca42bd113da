reads:
  - name: tickets
    url: https://desk.example.com/tickets?plan=$(PLAN)&version=$(VERSION)&node=$(NODE)
    fields: [state]
    tokenSecret: desk

"""Jobs that fill, change and back up a state, through the operations of `online.lifecycle`.

`materialize` bulk loads history, and `replay` plays it through the request path, in the calls that
`replay_calls` makes. `changes` has `apply`, `rollback`, `gc` and `forget`, and `backups` has `backup`,
`restore` and `rebuild`. Those seven lock the state first (`live_state`), and so run one at a time.
"""

# JobKinds of your own go here, for the bridge and the webhook. docs/job-kinds.md has the steps.

# Registers each commit of main as a build, and checks each pull request that claims to fix an investigated bug.
#
# Copy this file to .github/workflows/inquest.yml. The runner needs `inquest` on its PATH and access to the server.
# Set the variables INQUEST_SERVER and INQUEST_PROGRAM. Set the secret INQUEST_TOKEN to a token with the scope `write`.
name: Inquest

on:
  push:
    branches: [main]
  pull_request:
    types: [opened, edited, synchronize, reopened]

permissions:
  contents: read

env:
  INQUEST_SERVER: ${{ vars.INQUEST_SERVER }}
  PROGRAM: ${{ vars.INQUEST_PROGRAM }}

jobs:
  register:
    if: github.event_name == 'push'
    runs-on: self-hosted
    steps:
      - name: Register the build, and fail if a resolved bug is back
        env:
          INQUEST_TOKEN: ${{ secrets.INQUEST_TOKEN }}
        run: |
          inquest builds register --program "$PROGRAM" --version "$GITHUB_SHA" --commit "$GITHUB_SHA"
          inquest builds replays "$GITHUB_SHA" --program "$PROGRAM" --wait

  check-fix:
    # Pull requests from forks are skipped, because they get no secrets.
    if: github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: self-hosted
    steps:
      # The checkout is the pull request merged into its base, so its first parent is a commit that the server has.
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
          persist-credentials: false
      - name: 'Check each investigation that a line "Inquest: ID" of the description names'
        env:
          INQUEST_TOKEN: ${{ secrets.INQUEST_TOKEN }}
          DESCRIPTION: ${{ github.event.pull_request.body }}
        run: |
          git diff --binary HEAD^ HEAD >"$RUNNER_TEMP/fix.patch"
          printf '%s\n' "$DESCRIPTION" | sed -n 's/^Inquest: *\([0-9a-f]\{1,\}\).*/\1/p' | while read -r id; do
            inquest check-fix "$id" --patch "$RUNNER_TEMP/fix.patch" --rev "$(git rev-parse HEAD^)" || exit 1
          done

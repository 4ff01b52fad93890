# Save as .github/workflows/worlddoor.yml, in a repository that has a worlddoor.toml at its root.
name: worlddoor

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  # Any long random text. It lets one job verify what the others signed. Add your model's key here too.
  WORLDDOOR_SECRET: ${{ secrets.WORLDDOOR_SECRET }}

jobs:
  trials:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Install the agent and worlddoor
        run: pip install -r requirements.txt
      - name: Run this shard
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
        run: worlddoor run --shard "$SHARD" --repeat 10 --min-pass-rate 0.8 --retries 2 --out shard
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: shard
          overwrite: true

  compare:
    needs: trials
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions:
      actions: read
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Install worlddoor
        run: pip install -r requirements.txt
      - uses: actions/download-artifact@v7
        with:
          pattern: shard-*
          path: shards
      - name: Merge the shards
        run: worlddoor report shards/* --out new
      # The merge fails if the run did, or if a shard is missing. Its report is most needed then.
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: worlddoor-run
          path: new
          overwrite: true
      - name: Fetch the last run that passed on main
        if: ${{ !cancelled() && github.event_name == 'pull_request' }}
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          id=$(gh run list --workflow worlddoor.yml --branch main --event push --status success --limit 1 \
            --json databaseId --jq '.[].databaseId')
          if [ -z "$id" ] || ! gh run download "$id" --name worlddoor-run --dir old; then
            echo "::warning::There is no run of main to compare with."
          fi
      - name: Compare
        if: ${{ !cancelled() && hashFiles('old/summary.json') != '' }}
        run: worlddoor compare old new --markdown comparison.md
      - name: Show the comparison
        if: ${{ !cancelled() && hashFiles('comparison.md') != '' }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
          # The token of a fork's pull request may not comment.
          IS_FORK: ${{ github.event.pull_request.head.repo.full_name != github.repository }}
        run: |
          cat comparison.md >> "$GITHUB_STEP_SUMMARY"
          if [ "$IS_FORK" = false ]; then
            gh pr comment "$NUMBER" --body-file comparison.md --edit-last --create-if-none
          fi

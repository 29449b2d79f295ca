# A GitHub Actions workflow. Copy it to .github/workflows/, in a repository that has fixtures/,
# baseline.json, and nnconv in its requirements.txt.
name: Validate models

on: [push, pull_request]

permissions:
  contents: read

jobs:
  validate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.14"
          cache: pip
      - run: pip install -r requirements.txt
      - name: Validate
        run: >
          nnconv validate fixtures --device cpu --device openvino:cpu --device sim:fp16
          --baseline baseline.json
          --junit reports/junit.xml --html reports/index.html --markdown "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: validation-reports
          path: reports

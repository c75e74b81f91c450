format: jb-book
root: book/index
parts:
  - caption: The two papers
    chapters:
      - file: notebooks/flow
      - file: notebooks/simr-no-method
      - file: notebooks/simr-no-results
      - file: notebooks/simr-no-cases
      - file: notebooks/picnn-results
      - file: notebooks/picnn-repairs
      - file: notebooks/comparison-results
      - file: book/assumptions
  - caption: The claims on trial
    chapters:
      - file: book/claims
        sections:
          - file: notebooks/trial-size
          - file: notebooks/trial-ranking
          - file: notebooks/trial-design
          - file: notebooks/trial-spectra
          - file: notebooks/trial-protocol
          - file: notebooks/trial-picnn
  - caption: This project's own work
    chapters:
      - file: notebooks/sensornet-vorticity
      - file: notebooks/sensornet-ensembles
      - file: notebooks/sensornet-velocity
      - file: notebooks/real-sensors
      - file: notebooks/assimilation-results
      - file: notebooks/re1000
      - file: notebooks/browse
  - caption: Use it
    chapters:
      - file: notebooks/library
      - file: notebooks/own-data
      - file: notebooks/own-model
      - file: book/commands
      - file: book/files
  - caption: Rerun it
    chapters:
      - file: book/rerun
        sections:
          - file: notebooks/simulate
          - file: notebooks/train
          - file: notebooks/evaluate
          - file: notebooks/assimilate
      - file: notebooks/runs
      - file: notebooks/speed
  - caption: Look it up
    chapters:
      - file: book/figures
      - file: book/notation
      - file: book/api
      - file: book/references

name: simr
channels:
  - conda-forge
dependencies:
  - python=3.14
  - make
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .[book,test]

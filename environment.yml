name: simr
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pytorch-cpu>=2.11
  - numpy
  - pandas
  - matplotlib-base
  - seaborn-base
  - scipy
  - scikit-image
  - safetensors
  - xarray
  - h5netcdf
  - h5py
  - typer
  - tqdm
  - jupyter-book>=1.0.4,<2
  - papermill
  - nbval
  - ipykernel
  - make
  - pip
  - pip:
      - --editable .[book,test]

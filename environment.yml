name: simr
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pytorch>=2.11  # conda takes the CUDA build where it finds an NVIDIA driver.
  - numpy
  - pandas
  - matplotlib-base
  - scipy
  - safetensors
  - xarray
  - h5netcdf
  - h5py
  - typer
  - tqdm
  - pillow
  - psutil
  - filelock
  - jupyter-book>=1.0.4,<2
  - papermill
  - ipykernel
  - nbval
  - scikit-image  # Only the tests need it.
  - make
  - pip
  - pip:
      - --editable .[book,test]

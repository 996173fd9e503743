project:
  type: website

format:
  html:
    theme: cosmo
    toc: true
    keep-md: true
  commonmark: default

website:
  search: true
  sidebar:
    style: floating
    contents:
      - index.ipynb
      - section: Guides
        contents: guides/*.ipynb
      - section: Data
        contents: 1_data/*.ipynb
      - section: The SCAE
        contents: 2_scae/*.ipynb
      - section: CapsNet
        contents: 3_capsnet/*.ipynb
      - section: Group networks
        contents: 4_gconv/*.ipynb
      - section: Models
        contents: 5_models/*.ipynb
      - section: Analysis
        contents: 6_analysis/*.ipynb
      - section: Training
        contents: 7_training/*.ipynb
      - section: Interfaces
        contents: 8_ui/*.ipynb

metadata-files: [nbdev.yml]

project:
  type: website

format:
  html:
    theme: [cosmo, site.scss]
    html-math-method: mathml
    toc: true
    grid:
      body-width: 1000px
    keep-md: true
  commonmark: default

website:
  search: true
  sidebar:
    style: floating
    collapse-level: 1
    contents:
      - index.ipynb
      - section: Tutorials
        contents: [guides/01_first_run.ipynb, guides/02_own_images.ipynb, guides/03_arc.ipynb]
      - section: Guides
        contents: [guides/04_objects.ipynb, guides/05_classifiers.ipynb, guides/06_looking.ipynb, guides/07_runs.ipynb, guides/13_extending.ipynb]
      - section: Reference
        contents: [guides/08_commands.ipynb, guides/09_settings.ipynb, guides/10_formats.ipynb]
      - section: Results
        contents: [guides/11_ideas.ipynb, guides/12_results.ipynb]
      - section: Core
        contents: 0_core/*.ipynb
      - section: Data
        contents: 1_data/*.ipynb
      - section: "Data: drawn sets"
        contents: 1_data/synthetic/*.ipynb
      - section: The SCAE
        contents: 2_scae/*.ipynb
      - section: "The SCAE: proposals"
        contents: 2_scae/proposals/*.ipynb
      - section: "The SCAE: objects"
        contents: 2_scae/objects/*.ipynb
      - section: "The SCAE: kernels"
        contents: 2_scae/kernels/*.ipynb
      - section: CapsNet
        contents: 3_capsnet/*.ipynb
      - section: Group networks
        contents: 4_gconv/*.ipynb
      - section: Analysis
        contents: 5_analysis/*.ipynb
      - section: Families
        contents: 6_families/*.ipynb
      - section: Models
        contents: 7_models/*.ipynb
      - section: Training
        contents: 8_training/*.ipynb
      - section: Interfaces
        contents: 9_ui/*.ipynb

metadata-files: [nbdev.yml]

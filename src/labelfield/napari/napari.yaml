name: labelfield
display_name: labelfield
categories: [Segmentation, Annotation]
contributions:
  commands:
    - id: labelfield.panel
      title: Paint and train
      python_name: labelfield.napari.panel:Panel
  widgets:
    - command: labelfield.panel
      display_name: Paint and train

field_map:
  image: jpg
  label: cls
sample_type:
  __class__: ImageClassificationSample
  __module__: megatron.energon

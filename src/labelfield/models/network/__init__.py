"""A small U-Net that labels pixels alone, where local texture tells the classes apart."""

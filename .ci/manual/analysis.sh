on_arm

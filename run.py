"""python run.py +experiment=tf_jigsaw [overrides]"""

from lesionlab.launch import main

if __name__ == "__main__":
    main()

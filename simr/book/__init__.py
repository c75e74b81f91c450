"""What only the book needs: its pipeline, the notebooks' helpers, its diagrams and sliders."""
